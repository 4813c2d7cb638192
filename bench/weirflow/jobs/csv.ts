import { convertBids } from '../parts/bid-files.ts'

export default convertBids('csv')
